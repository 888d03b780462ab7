#include "tools/programs/rlx-inspect/html.h"

#include <fmt/format.h>

#include "tools/programs/cli/text.h"

namespace rlx::tools {

std::string escaped(std::string_view text) {
  std::string result;
  for (const char character : printableLines(text)) {
    switch (character) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '"': result += "&quot;"; break;
      case '\'': result += "&#39;"; break;
      default: result += character;
    }
  }
  return result;
}

std::string field(std::string_view role, std::string_view text) {
  return fmt::format(R"(<span class="{}">{}</span>)", role, escaped(text));
}

std::string thunkLabel(size_t number, const rlx_thunk_info& thunk) {
  return fmt::format("#{} {} {}", number, thunk.kind, thunk.node);
}

const Family& familyOf(std::string_view kind) {
  const std::string word = fmt::format(" {} ", kind);
  for (const Family& family : kFamilies) {
    if (family.kinds.find(word) != std::string_view::npos) return family;
  }
  return kFamilies.back();
}

std::string_view pageHead() {
  return R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --rule: #8884; --wash: #8881; --faint: #69707a; --alert: #c2410c; }
@media (prefers-color-scheme: dark) { :root { --faint: #9aa3ad; --alert: #fb923c; } }
.product { --hue: #3b7dd8; }
.attention { --hue: #9b59d0; }
.elementwise { --hue: #2fa36b; }
.reduction { --hue: #e3a008; }
.movement { --hue: #e0607e; }
.control { --hue: #17a5b8; }
.other { --hue: #8a8f98; }

body { font: 15px/1.5 system-ui, sans-serif; max-width: 84rem; margin: 1.5rem auto; }
body { padding: 0 1.5rem; }
h1 { font-size: 1.6rem; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 1.1rem; margin: 1.5rem 0 0.3rem; }
p { margin: 0.2rem 0; color: var(--faint); overflow-wrap: anywhere; }
p b { color: CanvasText; }
a { color: inherit; }
summary, label { cursor: pointer; }
.alert, .thunk .alert { color: var(--alert); }
table { border-collapse: collapse; width: 100%; }
td, .thunk { font: 12.5px/1.5 ui-monospace, monospace; border-top: 1px solid var(--rule); }
td { padding: 0.15rem 1rem 0.15rem 0; vertical-align: top; white-space: nowrap; }
td.wide { width: 100%; white-space: pre-wrap; word-break: break-all; }
td.figure { text-align: right; }
td > div { max-height: 9rem; overflow-y: auto; }
.columns { display: flex; flex-wrap: wrap; gap: 1rem 2rem; align-items: start; }
.columns > table { flex: 1 1 44rem; }
.columns > table:first-child { flex: 0 1 24rem; }
.columns > table:first-child td { white-space: nowrap; }

.chart { display: flex; font-size: 12px; color: var(--faint); margin-top: 0.5rem; }
.axis { flex: none; width: 4.6rem; padding: 0.6rem 0.4rem 0 0; text-align: right; }
.scroll { flex: 1; overflow-x: auto; padding: 0.6rem 1px 0 0; }
.row { display: block; position: relative; width: 100%; margin-bottom: 10px; overflow: visible; }
.row > span { position: absolute; white-space: nowrap; }
.axis .row > span { right: 0; transform: translateY(50%); }
.scroll .row > span { padding-left: 3px; border-left: 1px solid var(--faint); }
.ticks { height: 18px; overflow: hidden; }
svg.row { background: var(--wash); }
svg * { vector-effect: non-scaling-stroke; }
rect { fill: var(--hue); fill-opacity: 0.55; stroke: var(--hue); }
.dense rect { stroke-width: 0.6; }
rect.output { fill-opacity: 0.15; stroke-width: 1.5; }
rect.host { --hue: var(--alert); }
a:hover rect { fill-opacity: 1; stroke: CanvasText; }
path { fill: none; pointer-events: none; }
.grid { stroke: var(--rule); }
.live { stroke: CanvasText; stroke-width: 1.5; }
.stages { stroke: var(--faint); stroke-dasharray: 4 3; }
.zoom8, .zoom64, #zoom1:not(:checked) ~ .chart .zoom1 { display: none; }
#zoom8:checked ~ .chart .zoom8, #zoom64:checked ~ .chart .zoom64 { display: block; }
#zoom8:checked ~ .chart .scroll .row { width: 800%; }
#zoom64:checked ~ .chart .scroll .row { width: 6400%; }
label, .key { font-size: 13px; margin-right: 0.9rem; white-space: nowrap; }
.key::before, .kind::before { content: ""; display: inline-block; box-sizing: border-box; }
.key::before, .kind::before { width: 0.75em; height: 0.75em; margin-right: 0.4em; }
.key::before, .kind::before { background: var(--hue); }
.key.output::before { border: 1.5px solid var(--faint); }
.key.line::before { width: 1.4em; height: 0.35em; border-top: 1.5px solid CanvasText; }
.key.dashes::before { width: 0; border-left: 1.5px dashed var(--faint); }

.schedule { overflow-x: auto; }
.schedule > * { min-width: 60rem; }
.thunk { display: flex; gap: 0.8rem; padding: 0.12rem 0; scroll-margin-top: 30vh; }
.thunk > * { flex: none; overflow-wrap: anywhere; }
.thunk:target { background: #fc03; }
.heading, .number, .operator, .site, .calls, .opens, .part > summary { color: var(--faint); }
.number { width: 6ch; text-align: right; }
.kind { font-weight: 600; }
.thunk .kind { width: 21ch; }
.thunk .node { flex: 1; min-width: 12ch; }
.detail { width: 36ch; }
.site { width: 7ch; }
.cuda .site { width: 26ch; }
.time, .calls { width: 8ch; text-align: right; }
.bar { display: block; width: 4rem; }
.bar > i { display: block; height: 0.7em; margin-top: 0.4em; background: var(--hue); }
summary.thunk .kind::after { content: " \25B8"; }
details[open] > summary.thunk .kind::after { content: " \25BE"; }
.nested { margin-left: 1rem; border-left: 2px solid #17a5b8; }
.opens { font-size: 12px; padding-left: 1rem; border-top: 1px dashed var(--faint); }
.part > summary { font-size: 13px; border-top: 1px solid var(--rule); overflow-wrap: anywhere; }
</style>
)";
}

}  // namespace rlx::tools
