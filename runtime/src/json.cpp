#include "json.h"

#include <nlohmann/json.hpp>

namespace wavefold::runtime {
namespace {

Json converted(const nlohmann::json& value, int depth) {
  if (value.is_null()) return {.kind = Json::Kind::kNull};
  if (value.is_number()) return {.kind = Json::Kind::kNumber, .number = value.get<double>()};
  if (value.is_string()) return {.kind = Json::Kind::kText, .text = value.get<std::string>()};
  if (!value.is_structured() || depth > Json::kDeepest) return {};
  Json json{.kind = value.is_array() ? Json::Kind::kList : Json::Kind::kObject};
  for (auto item = value.begin(); item != value.end(); ++item) {
    json.items.push_back(converted(*item, depth + 1));
    if (value.is_object()) json.items.back().key = item.key();
  }
  return json;
}

}  // namespace

std::optional<Json> parse_json(std::string_view text) {
  const auto value = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (value.is_discarded()) return std::nullopt;
  return converted(value, 0);
}

}  // namespace wavefold::runtime
