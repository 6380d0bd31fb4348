// print_sample_report json|junit|html TEXT: a report with TEXT wherever a user could put any.

#include <iostream>

#include "tests/reports/samples.h"

int main(int count, char** arguments) try {
  using namespace seqparity;
  const std::map<std::string, std::string (*)(const Report&)> writers = {
      {"json", to_json}, {"junit", to_junit}, {"html", to_html}};
  std::cout << writers.at(count == 3 ? arguments[1] : "")(full_report(arguments[count - 1]));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
