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
      - missing.md
  - Models:
      - smooths.md
      - counts.md
      - parts.md
      - survival.md
      - survival-details.md
      - ordinal.md
      - classifiers.md
      - mixed.md
      - repeated.md
      - panels.md
      - instruments.md
      - causal.md
      - penalties.md
      - robust.md
  - After the fit:
      - errors.md
      - inference.md
      - comparisons.md
      - choosing.md
      - reporting.md
      - baseline.md
      - saving.md
  - Reference:
      - reference.md
      - api.md
      - large-data.md
      - coming-from.md
      - scikit-learn.md
      - scope.md
      - datasets.md
      - numerics.md
      - benchmarks.md
      - architecture.md
