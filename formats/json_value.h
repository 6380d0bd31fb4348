#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cases/tensor.h"

namespace seqparity {

/// A JSON value in which nested arrays are already flat, so that a large tensor costs 8 bytes a number.
struct JsonValue {
  enum class Kind { null, scalar, array, object };

  Kind kind = Kind::null;
  std::string key;                 ///< Its name in the object that holds it.
  std::string scalar;              ///< A string, or a number or Boolean as text.
  std::vector<JsonValue> members;  ///< Of an object.
  Shape shape;                     ///< Of an array.
  std::vector<double> numbers;
  std::vector<std::string> words;  ///< The strings in an array.
  std::string flaw;                ///< Why an array is not a block of numbers; empty if it is one.

  /// Null if there is none.
  const JsonValue* member(std::string_view name) const;
  /// "an array", or a scalar in quotes.
  std::string describe() const;
  /// These throw Error if the value is of another kind.
  void require_object() const;
  void require_numbers() const;
};

/// Takes a BOM, and NaN and Infinity as Python writes them. Throws Error on bad syntax, a repeated key,
/// nesting deeper than 32, or more values than `memory_limit` bytes can hold.
JsonValue parse_json(std::string_view source, Index memory_limit);

/// In quotes, escaped, and valid UTF-8.
std::string json_string(std::string_view value);

}  // namespace seqparity
