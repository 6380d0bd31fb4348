cmake_minimum_required(VERSION 3.25)
project(gru_example CXX)

if(SEQPARITY_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(seqparity GIT_REPOSITORY ${SEQPARITY_REPOSITORY} GIT_TAG ${SEQPARITY_TAG})
  FetchContent_MakeAvailable(seqparity)
else()
  find_package(seqparity REQUIRED)
endif()

add_executable(gru gru.cc)
target_link_libraries(gru PRIVATE seqparity::cpu)

find_package(nlohmann_json CONFIG QUIET)
if(nlohmann_json_FOUND)
  add_executable(stream stream.cc)
  target_link_libraries(stream PRIVATE seqparity::cpu nlohmann_json::nlohmann_json)
endif()
