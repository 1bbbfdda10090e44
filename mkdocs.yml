site_name: Manywatt
site_dir: build/site
strict: true
exclude_docs: "*.py"
theme:
  name: material
  font: false
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            docstring_options: { warnings: false }
nav:
  - index.md
  - tutorial.md
  - How to:
      - graphs.md
      - chips.md
      - mapping.md
      - islands.md
      - advisor.md
      - surrogate.md
      - explore.md
      - thermal.md
      - powermap.md
      - reports.md
      - runs.md
  - Models:
      - models/mapping.md
      - models/clusters.md
      - models/periodic.md
      - models/five-phases.md
      - models/optimizer.md
      - models/bound.md
      - models/makespan.md
      - models/advisor.md
      - models/surrogate.md
      - models/explore.md
      - models/thermal.md
      - models/powermap.md
  - Formats:
      - formats/graphs.md
      - formats/profiles.md
      - formats/chips.md
      - formats/mapping.md
      - formats/advisor.md
      - formats/surrogate.md
      - formats/explore.md
      - formats/thermal.md
      - formats/workloads.md
      - formats/tables.md
  - API:
      - api/mapping.md
      - api/graphs.md
      - api/learning.md
      - api/thermal.md
  - glossary.md
  - benchmarks.md
  - papers.md
  - contributing.md
