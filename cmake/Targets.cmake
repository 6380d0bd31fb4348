# How every target of the project is compiled.

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Contraction is off because the bounds count roundings and the kernels promise bits: an FMA must be explicit.
function(seqparity_compile_options target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off
    $<$<BOOL:${SEQPARITY_WERROR}>:-Werror>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC 12 reports overlaps that do not exist in std::string's operator+ (GCC bug 105329).
    target_compile_options(${target} PRIVATE -Wno-restrict)
  endif()
  if(SEQPARITY_SANITIZE)
    target_compile_options(${target} PRIVATE
      -fsanitize=${SEQPARITY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PUBLIC -fsanitize=${SEQPARITY_SANITIZE})
  endif()
endfunction()

# seqparity_library(NAME SOURCES ... [USES ...] [PRIVATE_USES ...] [PUBLIC_HEADERS ...] [LEVEL N])
#
# Makes seqparity::NAME from the current folder. A library with PUBLIC_HEADERS is installed; the others are internal.
# LEVEL caps the optimisation of code that takes longer to compile than it ever takes to run. Never make
# it 0: the linker would give the whole program that library's unoptimised copies of the standard templates.
function(seqparity_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LEVEL" "SOURCES;USES;PRIVATE_USES;PUBLIC_HEADERS")
  set(target seqparity_${name})
  add_library(${target} STATIC ${arg_SOURCES})
  add_library(seqparity::${name} ALIAS ${target})
  seqparity_compile_options(${target})
  if(DEFINED arg_LEVEL AND NOT SEQPARITY_SANITIZE)
    target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O${arg_LEVEL}>)
  endif()
  target_link_libraries(${target} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATE_USES})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SEQPARITY_UNITY} UNITY_BUILD_BATCH_SIZE 14)
  if(NOT arg_PUBLIC_HEADERS)
    return()
  endif()

  # A project that adds this one with FetchContent finds the headers under their installed names.
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/seqparity/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/include/seqparity/${folder} SYMBOLIC)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)

  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS ${target} EXPORT seqparity INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(FILES ${arg_PUBLIC_HEADERS} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/seqparity/${folder})
endfunction()
