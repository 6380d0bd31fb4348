seqparity_library(golden LEVEL 1
  SOURCES catalog.cc generate.cc manifest.cc verify.cc
  USES seqparity::formats seqparity::oracle
  PRIVATE_USES seqparity::fuzz OpenSSL::Crypto)

# The program looks for the files relative to itself, so the build tree gets the layout of an installation.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/seqparity)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/cases ${PROJECT_BINARY_DIR}/share/seqparity/golden SYMBOLIC)
install(DIRECTORY cases/ DESTINATION share/seqparity/golden)
