site_name: formreg
site_description: Regression from a formula and a DataFrame
docs_dir: build/pages  # which docs/prepare.py makes
site_dir: build/site
use_directory_urls: false  # so that the site can be read from the disk

theme:
  font: false
  features: [content.code.copy, navigation.sections, search.highlight]

validation:
  invalid_links: true
  invalid_link_anchors: true

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/prepare.py]
            filters: ["!^_"]
            heading_level: 3
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Start:
      - index.md
      - tutorial.md
      - formulas.md
      - messy-data.md
      - gallery.md
  - Studies:
      - trial.md
      - repeated.md
      - mixed.md
      - survival.md
      - counts.md
      - parts.md
      - ordinal.md
      - classifiers.md
      - risk-scores.md
      - panels.md
      - causal.md
      - instruments.md
      - smooths.md
      - penalties.md
      - robust.md
  - Tasks:
      - missing.md
      - errors.md
      - inference.md
      - comparisons.md
      - choosing.md
      - reporting.md
      - saving.md
      - large-data.md
      - scikit-learn.md
  - Reference:
      - reference/index.md
      - reference/formulas.md
      - reference/data.md
      - reference/missing.md
      - reference/large-data.md
      - reference/counts.md
      - reference/parts.md
      - reference/classifiers.md
      - reference/survival.md
      - reference/mixed.md
      - reference/repeated.md
      - reference/panels.md
      - reference/instruments.md
      - reference/causal.md
      - reference/smooths.md
      - reference/penalties.md
      - reference/robust.md
      - reference/errors.md
      - reference/inference.md
      - reference/comparisons.md
      - reference/choosing.md
      - reference/tables.md
      - reference/plots.md
      - reference/saving.md
      - reference/coming-from.md
      - reference/scikit-learn.md
      - reference/numerics.md
      - reference/checks.md
      - api.md
  - About:
      - scope.md
      - datasets.md
      - benchmarks.md
      - architecture.md
