seqparity_library(cli LEVEL 1
  SOURCES arguments.cc commands.cc list.cc outputs.cc values.cc weights.cc
  USES seqparity::selftest
  PRIVATE_USES CLI11::CLI11)

add_executable(seqparity main.cc)
add_executable(seqparity::program ALIAS seqparity)
seqparity_compile_options(seqparity)
target_link_libraries(seqparity PRIVATE seqparity::cli)
set_target_properties(seqparity PROPERTIES
  EXPORT_NAME program
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
  INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS seqparity EXPORT seqparity)
