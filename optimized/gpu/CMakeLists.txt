# The modules lie in the build tree as they do when installed, so the program finds them the same way.
file(RELATIVE_PATH modules_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/seqparity)
cmake_path(SET module_dir NORMALIZE ${PROJECT_BINARY_DIR}/bin/${modules_from_bin})

seqparity_library(gpu_backends SOURCES backends.cc staging.cc USES seqparity::core PRIVATE_USES ${CMAKE_DL_LIBS})
target_compile_definitions(seqparity_gpu_backends PRIVATE SEQPARITY_MODULES_FROM_BIN="${modules_from_bin}")

# The tests compile the same files for the CPU.
set(host_sources blas.cc gpu.cc graphs.cc runtime.cc)
set(device_sources gru.cu lstm.cu lstm_step.cu outer_product.cu plan.cu queue.cu seq_concat.cu sums.cu)
set_target_properties(seqparity_gpu_backends PROPERTIES
  GPU_SOURCES "${host_sources};${device_sources}"
  MODULE_DIR ${module_dir})

# seqparity_gpu_module(TARGET FILE_NAME FOLDER): makes a MODULE library into one that load_device() can load.
# It exports only its entry, so that several can be in one process.
function(seqparity_gpu_module target file_name folder)
  seqparity_compile_options(${target})
  set(exports ${PROJECT_SOURCE_DIR}/optimized/gpu/exports.map)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${file_name} LIBRARY_OUTPUT_DIRECTORY ${folder} LINK_DEPENDS ${exports})
endfunction()

set(SEQPARITY_CUDA AUTO CACHE STRING "Build the GPU backends: ON, OFF, or AUTO for whether CUDA 13 is found")
# A build with sanitizers has the emulation, and one of the kernels alone is seldom for a GPU.
if(NOT SEQPARITY_CUDA OR (SEQPARITY_CUDA STREQUAL AUTO AND (SEQPARITY_SANITIZE OR NOT SEQPARITY_GATE)))
  return()
elseif(SEQPARITY_CUDA STREQUAL AUTO)
  find_package(CUDAToolkit 13 QUIET GLOBAL)
else()
  find_package(CUDAToolkit 13 REQUIRED GLOBAL)
endif()
if(SEQPARITY_CUDA STREQUAL AUTO AND NOT (TARGET CUDA::cublas AND CUDAToolkit_NVCC_EXECUTABLE))
  message(STATUS "CUDA 13 with cuBLAS was not found: building without the GPU backends")
  return()
endif()

# nvcc is called directly. With CMake's CUDA language, every project that links these objects would have to
# enable it too. -fmad=false is nvcc's -ffp-contract=off. One pass to PTX serves both architectures.
set(includes "$<TARGET_PROPERTY:seqparity_gpu,INCLUDE_DIRECTORIES>")
set(nvcc_options
  -std=c++20 -O2 -fmad=false -lineinfo "-gencode=arch=compute_80,code=[sm_80,sm_90,compute_80]"
  -Xcompiler=-fPIC,-ffp-contract=off,-Wall,-Wextra,-Wno-missing-field-initializers,-Wno-unknown-pragmas)
if(SEQPARITY_WERROR)
  list(APPEND nvcc_options -Werror=all-warnings)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  list(APPEND nvcc_options -ccbin=${CMAKE_CXX_COMPILER})
endif()
set(objects)
foreach(source ${device_sources})
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${source}.o)
  add_custom_command(
    OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${nvcc_options} "-I$<JOIN:${includes},;-I>"
            -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
    COMMENT "Building CUDA object optimized/gpu/${source}.o" COMMAND_EXPAND_LISTS VERBATIM)
  list(APPEND objects ${object})
endforeach()

seqparity_library(gpu
  SOURCES ${host_sources} ${objects}
  USES seqparity::core
  PRIVATE_USES CUDA::cublas CUDA::cudart_static
  PUBLIC_HEADERS gpu.h)
set_target_properties(seqparity_gpu PROPERTIES UNITY_BUILD OFF)

add_library(seqparity_gpu_module MODULE device.cc)
target_link_libraries(seqparity_gpu_module PRIVATE seqparity::gpu CUDA::cudart_static)
seqparity_gpu_module(seqparity_gpu_module gpu ${module_dir})
set_target_properties(seqparity_gpu_module PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS seqparity_gpu_module LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/seqparity)
