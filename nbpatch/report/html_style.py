"""The style sheet of the report pages."""

PAGE = """
:root {
  color-scheme: light dark;
  --ink: #1c2128; --quiet: #59636e; --paper: #fff; --shade: #f5f7f9; --rule: #d5dbe1;
  --good: #17753a; --bad: #c0262d; --unsure: #8a5d00; --added: #dff6e4; --removed: #ffe8e6;
}
@media (prefers-color-scheme: dark) {
  :root {
    --ink: #e3e8ee; --quiet: #9aa4af; --paper: #11151a; --shade: #1a2027; --rule: #343d47;
    --good: #52c273; --bad: #ff7b72; --unsure: #dcab36; --added: #14331f; --removed: #421b1d;
  }
}
body {
  max-width: 72rem; margin: 0 auto; padding: 1rem 1.5rem 3rem; overflow-wrap: break-word;
  font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
}
"""
# These use the page's colours, which a notebook's output defines in its own way.
RULES = """
a { color: inherit; }
h1 { margin: 0; font-size: 0.9rem; font-weight: normal; color: var(--quiet); }
h2 { margin: 0.3rem 0; font-size: 1.5rem; }
h3 { margin: 1.4rem 0 0.4rem; font-size: 1.05rem; }
p { margin: 0.4rem 0; }
article + article, nav + article { margin-top: 2.5rem; border-top: 2px solid var(--rule); }
.answer { font-size: 1.1rem; font-weight: 600; }
.quiet { color: var(--quiet); font-size: 0.9rem; }
.verdict {
  padding: 0.05em 0.5em; border-radius: 0.3em; font-weight: bold;
  color: var(--paper); background: var(--unsure);
}
.verdict.pass { background: var(--good); }
.verdict.fail, .verdict.error { background: var(--bad); }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(16rem, 1fr)); gap: 1.2rem; }
figure { margin: 1rem 0 0; max-width: 34rem; }
figcaption { font-weight: 600; }
svg { width: 100%; overflow: visible; stroke-linejoin: round; }
.scroll { overflow-x: auto; margin: 0.5rem 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td {
  padding: 0.25rem 1.5rem 0.25rem 0; text-align: left; vertical-align: top;
  border-bottom: 1px solid var(--rule);
}
th, td:first-child { white-space: nowrap; }
th { color: var(--quiet); font-weight: 600; }
pre { margin: 0; padding: 0.5rem 0; overflow-x: auto; background: var(--shade); font-size: 13px; }
pre code { display: block; width: max-content; min-width: 100%; }
pre span { display: block; padding: 0 0.7rem; }
.added { background: var(--added); }
.removed { background: var(--removed); }
.place { font-weight: bold; }
.hunk { color: var(--quiet); }
"""
STYLE = PAGE + RULES
