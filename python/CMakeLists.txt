find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(seqparity_python NB_SUPPRESS_WARNINGS
  native/kernel.cc native/module.cc native/module_layer.cc native/values.cc)
seqparity_compile_options(seqparity_python)
target_link_libraries(seqparity_python PRIVATE seqparity::harness seqparity::cpu)

# With PYTHONPATH=BUILD/python, the package works from the build tree, on the sources in place.
set(package ${CMAKE_CURRENT_BINARY_DIR}/seqparity)
set_target_properties(seqparity_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} UNITY_BUILD ON INSTALL_RPATH_USE_LINK_PATH ON)
file(MAKE_DIRECTORY ${package})
file(GLOB old_links ${package}/*.py)
file(REMOVE ${package}/py.typed ${old_links})
file(GLOB sources CONFIGURE_DEPENDS seqparity/*.py seqparity/*.pyi seqparity/py.typed)
foreach(source ${sources} ${CMAKE_CURRENT_SOURCE_DIR}/seqparity/_model ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/share)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

# For tests/python, which has PyTorch to compare with.
if(NOT SKBUILD)
  add_executable(stream_example EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/library/stream.cc)
  seqparity_compile_options(stream_example)
  target_compile_options(stream_example PRIVATE -O0)
  target_link_libraries(stream_example PRIVATE seqparity::cpu nlohmann_json::nlohmann_json)
endif()

# In a wheel, the package's folder is the program's prefix.
if(SKBUILD)
  install(TARGETS seqparity_python DESTINATION seqparity COMPONENT python)
  install(TARGETS seqparity DESTINATION seqparity/bin COMPONENT python)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/golden/cases/ DESTINATION seqparity/share/seqparity/golden COMPONENT python)
  install(FILES ${PROJECT_SOURCE_DIR}/reports/report.schema.json DESTINATION seqparity/share/seqparity
          COMPONENT python)
endif()
