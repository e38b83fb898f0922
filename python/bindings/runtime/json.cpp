// The runtime's JSON parser, by way of Python's.
#include "json.h"

#include <nanobind/nanobind.h>

namespace wavefold::runtime {
namespace {

namespace nb = nanobind;

std::string utf8_of(nb::handle text) {
  const nb::bytes bytes(text.attr("encode")());
  return {bytes.c_str(), bytes.size()};
}

Json from_python(nb::handle value, int depth) {
  if (value.is_none()) return {.kind = Json::Kind::kNull};
  if (nb::isinstance<nb::str>(value)) return {.kind = Json::Kind::kText, .text = utf8_of(value)};
  if (nb::isinstance<nb::bool_>(value) || depth > Json::kDeepest) return {};
  const bool is_list = nb::isinstance<nb::list>(value);
  if (!is_list && !nb::isinstance<nb::dict>(value)) {
    return {.kind = Json::Kind::kNumber, .number = static_cast<double>(nb::float_(value))};
  }
  Json json{.kind = is_list ? Json::Kind::kList : Json::Kind::kObject};
  for (const nb::handle item : value) {
    json.items.push_back(from_python(is_list ? nb::borrow(item) : value[item], depth + 1));
    if (!is_list) json.items.back().key = utf8_of(item);
  }
  return json;
}

}  // namespace

std::optional<Json> parse_json(std::string_view text) {
  try {
    const nb::bytes bytes(text.data(), text.size());
    return from_python(nb::module_::import_("json").attr("loads")(bytes), 0);
  } catch (const nb::python_error& error) {
    for (PyObject* kind : {PyExc_ValueError, PyExc_RecursionError, PyExc_OverflowError}) {
      if (error.matches(kind)) return std::nullopt;
    }
    throw;
  }
}

}  // namespace wavefold::runtime
