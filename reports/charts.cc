#include "reports/charts.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/text.h"
#include "reports/escape.h"
#include "reports/summary.h"

namespace seqparity {
namespace {

constexpr double kWidth = 280;
constexpr double kLeft = 38;
constexpr double kRight = kWidth - 12;
constexpr double kTop = 8;
constexpr double kBottom = 118;
constexpr double kLowestDecade = -3;
constexpr double kHighestDecade = 9;

/// The upper end of each shade of a heat map but the last, which also takes NaN.
constexpr std::array<double, 5> kShadeLimits = {0.1, 1, 10, 1e3, 1e5};

std::string coordinate(double value) { return text(std::round(value * 10) / 10); }

std::string label(double x, double y, const std::string& anchor, const std::string& words) {
  return element("text", {{"x", coordinate(x)}, {"y", coordinate(y)}, {"text-anchor", anchor}},
                 xml_text(words));
}

std::string path(const std::string& style, const std::string& outline) {
  return element("path", {{"class", style}, {"d", outline}});
}

std::string svg(double height, const std::string& description, const std::string& drawing) {
  return element(
      "svg", {{"viewBox", text("0 0 ", kWidth, " ", height)}, {"role", "img"}, {"aria-label", description}},
      drawing);
}

/// Infinity and NaN go to the top.
double decade_of(double ratio) {
  return ratio < INFINITY ? std::clamp(std::log10(std::max(ratio, 0.0)), kLowestDecade, kHighestDecade)
                          : kHighestDecade;
}

std::string power_of_ten(int decade) {
  return decade >= -3 && decade <= 3 ? text(std::pow(10, decade)) : text("1e", decade);
}

std::size_t shade_of(double ratio) {
  return std::find_if(kShadeLimits.begin(), kShadeLimits.end(),
                      [&](double limit) { return ratio <= limit; }) -
         kShadeLimits.begin();
}

/// One path for each shade, of runs of cells, in units of cells.
std::string heat_cells(const HeatMap& map) {
  std::array<std::string, kShadeLimits.size() + 1> outlines;
  for (Index row = 0; row < map.rows; ++row) {
    const auto shade_at = [&](Index column) { return shade_of(map.ratios[row * map.columns + column]); };
    for (Index start = 0, end = 0; start < map.columns; start = end) {
      while (end < map.columns && shade_at(end) == shade_at(start)) ++end;
      outlines.at(shade_at(start)) += text("M", start, " ", row, "H", end, "v1H", start, "z");
    }
  }
  std::string drawing;
  for (std::size_t shade = 0; shade < outlines.size(); ++shade) {
    if (!outlines[shade].empty()) drawing += path(text("shade", shade), outlines[shade]);
  }
  return drawing;
}

std::string heat_key(double top) {
  const double width = (kRight - kLeft) / (kShadeLimits.size() + 1);
  std::string drawing;
  for (std::size_t shade = 0; shade <= kShadeLimits.size(); ++shade) {
    const double left = kLeft + width * static_cast<double>(shade);
    drawing += path(text("shade", shade), text("M", coordinate(left), " ", top, "h", coordinate(width), "v7H",
                                               coordinate(left), "z"));
    if (shade < kShadeLimits.size()) {
      drawing += label(left + width, top + 18, "middle",
                       power_of_ten(static_cast<int>(std::lround(std::log10(kShadeLimits[shade])))));
    }
  }
  return drawing;
}

}  // namespace

std::string step_chart(const Row& row) {
  std::map<Direction, TensorSummary> series;
  for (const auto& entry : row.tensors) {
    if (!entry.second.by_step.empty()) series[entry.second.direction] += entry.second;
  }
  Index last_step = 0;
  double top = 1;
  for (const auto& entry : series) {
    for (const StepRatio& span : entry.second.by_step) {
      last_step = std::max(last_step, span.from_step);
      top = std::max(top, std::ceil(decade_of(span.ratio)));
    }
  }
  if (last_step == 0) return "";
  const auto x_of = [&](Index step) {
    return kLeft + (kRight - kLeft) * std::log1p(step) / std::log1p(last_step);
  };
  const auto y_of = [&](double decade) {
    return kTop + (kBottom - kTop) * (top - decade) / (top - kLowestDecade);
  };

  std::string drawing;
  for (int decade = kLowestDecade; decade <= top; decade += top > 3 ? 3 : 1) {
    drawing +=
        path(decade == 0 ? "limit" : "grid", text("M", kLeft, " ", coordinate(y_of(decade)), "H", kRight));
    drawing += label(kLeft - 5, y_of(decade) + 3, "end", power_of_ten(decade));
  }
  for (Index step = 0; step <= last_step; step = std::max<Index>(step * 10, 1)) {
    drawing += label(x_of(step), kBottom + 13, "middle", text(step));
  }
  for (const auto& [direction, summary] : series) {
    std::string outline;
    for (const StepRatio& span : summary.by_step) {
      outline += text(outline.empty() ? "M" : "L", coordinate(x_of(span.from_step)), " ",
                      coordinate(y_of(decade_of(span.ratio))));
    }
    drawing += path(text("series ", name_of(direction)), outline);
  }
  return svg(kBottom + 18, text(title_of(row), ": error over bound by step, at most ", worst_ratio(row)),
             drawing);
}

std::string heat_chart(const HeatMap& map) {
  if (map.rows < 1 || map.columns < 1 || std::ssize(map.ratios) / map.rows != map.columns) return "";
  const auto rows = static_cast<double>(map.rows);
  const double height = std::min(kBottom - kTop, rows * 22);
  const double bottom = kTop + height;
  const std::string place =
      text("translate(", kLeft, " ", kTop, ") scale(", (kRight - kLeft) / static_cast<double>(map.columns),
           " ", height / rows, ")");
  std::string drawing =
      element("g", {{"transform", place}, {"shape-rendering", "crispEdges"}}, heat_cells(map));
  drawing += label(kLeft - 5, kTop + 8, "end", "row 0") + label(kLeft, bottom + 11, "start", "column 0");
  if (map.tensor_rows > 1) drawing += label(kLeft - 5, bottom, "end", text(map.tensor_rows - 1));
  if (map.tensor_columns > 1) drawing += label(kRight, bottom + 11, "end", text(map.tensor_columns - 1));
  return svg(bottom + 42, "Error over bound across the tensor", drawing + heat_key(bottom + 20));
}

}  // namespace seqparity
