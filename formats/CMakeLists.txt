seqparity_library(formats LEVEL 1
  SOURCES
    case_metadata.cc conventions.cc document.cc elements.cc file_io.cc files.cc forms.cc
    from_library.cc head_sizes.cc json_document.cc json_value.cc library_attributes.cc memory.cc npy.cc
    safetensors.cc saved_forms.cc translator.cc two_biases.cc vocabulary.cc
  USES seqparity::core
  PRIVATE_USES nlohmann_json::nlohmann_json)
