seqparity_library(reports LEVEL 1
  SOURCES
    charts.cc escape.cc essential_classes.cc evidence.cc features.cc glossary.cc html.cc json.cc junit.cc machine.cc markdown.cc
    merge.cc report.cc status.cc summary.cc terminal.cc waivers.cc
  USES seqparity::core
  PRIVATE_USES nlohmann_json::nlohmann_json)

# The HTML page carries its style sheet, so the program does too.
file(READ report.css css)
file(CONFIGURE OUTPUT report_css.cc @ONLY
     CONTENT "extern const char* const kSeqparityReportCss = R\"css(\n@css@)css\";\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report.css)
target_sources(seqparity_reports PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/report_css.cc)

install(FILES report.schema.json DESTINATION ${CMAKE_INSTALL_DATADIR}/seqparity)
