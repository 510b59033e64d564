"""The style sheet of notebook outputs.

Front ends name their themes in different ways. So every colour is mixed from the colour of the
text around it, or is translucent, and suits a light and a dark page alike.
"""

from nbpatch.report.html_style import RULES

STYLE = f"""
.nbpatch {{
  --ink: currentColor; --paper: #fff; --shade: #8881; --rule: #8885;
  --quiet: color-mix(in srgb, currentColor 72%, transparent);
  --good: #1f7f3c; --bad: #cf3339; --unsure: #946300; --added: #2ea04333; --removed: #f8514933;
  max-width: 72rem; overflow-wrap: break-word;
  {RULES}
  h2 {{ margin: 0.4rem 0; font-size: 1.15rem; }}
  h3 {{ margin: 0.9rem 0 0.3rem; font-size: 1rem; }}
  p, ul {{ margin: 0.4rem 0; }}
  table {{ margin: 0; table-layout: auto; font-size: 0.85rem; color: inherit; }}
  table tr:is(tr, #nbpatch) {{ background: none; }}
  :is(th, td, #nbpatch) {{ text-align: left; max-width: none; }}
  :is(pre, #nbpatch) {{ margin: 0.4rem 0; color: inherit; background: var(--shade); }}
  :is(code, #nbpatch) {{ padding: 0; color: inherit; background: none; }}
  pre code {{ white-space: pre; }}
  pre.terminal, pre.paste {{ padding: 0.5rem 0.7rem; white-space: pre-wrap; }}
  pre.paste {{ user-select: all; }}
  pre i {{ font-style: normal; }}
  .bold {{ font-weight: bold; }}
  .good {{ color: color-mix(in srgb, #12a545 70%, currentColor); }}
  .bad {{ color: color-mix(in srgb, #f5383f 70%, currentColor); }}
  .unsure:not(.verdict) {{ color: color-mix(in srgb, #d18a00 65%, currentColor); }}
  .notice {{ padding: 0.2rem 0.8rem; border-left: 4px solid #1688c9; background: #1688c914; }}
  button {{
    padding: 0.3em 0.9em; border: 0; border-radius: 0.3em; cursor: pointer;
    font: inherit; color: #fff; background: #1470ad;
  }}
}}
"""
