site_name: sojourn
site_dir: build/site
use_directory_urls: false  # so that the site also opens from a folder
exclude_docs: site/hooks.py
hooks: [docs/site/hooks.py]
extra_css: [site/style.css]
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            filters: ["!^_", "!^(count|index|from_saved|from_settings|norm|term_weights)$"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - Home: index.md
  - Getting started:
      - first-model.md
      - tutorial-visits.md
      - tutorial-genes.md
      - tutorial-outcomes.md
      - translating.md
  - Jump processes:
      - jump-processes.md
      - jump-questions.md
      - jump-sampling.md
  - Hazard regression:
      - hazards.md
      - varying-effects.md
      - exposures.md
  - Data and results:
      - tables.md
      - large-cohorts.md
      - plots.md
      - reports.md
  - Reference:
      - api.md
      - model-files.md
      - saved-fits.md
      - limits.md
  - Methods and measurements:
      - jump-methods.md
      - hazards-methods.md
      - cox-solvers.md
      - speed.md
      - jump-speed.md
      - hazards-speed.md
      - calibration.md
      - jump-paper.md
      - architecture.md
