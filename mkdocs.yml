site_name: statopt
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
use_directory_urls: false  # so that the site can be read from disk
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [admonition, def_list, pymdownx.highlight, pymdownx.superfences, tables]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            extensions: ["docs/hooks.py:Docstrings"]
            filters: ["!^_"]
            heading_level: 1
            inherited_members: true
            members_order: alphabetical
            merge_init_into_class: true
            scoped_crossrefs: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Manual:
      - choosing.md
      - linear-models.md
      - learning-rates.md
      - statistics.md
      - composite.md
      - cubic.md
      - clusters.md
      - limits.md
      - installing.md
      - experiments.md
      - architecture.md
  - API reference:
      - api/statopt.md
      - api/statopt.problems.md
      - api/statopt.regularizers.md
      - api/statopt.linear_model.md
      - api/statopt.torch.md
      - api/statopt.optim.md
      - api/statopt.stats.md
      - api/statopt.cubic.md
      - api/statopt.plot.md
  - Benchmarks:
      - Commands and data: benchmarks/README.md
      - Linear models: benchmarks/linear-models.md
      - Training: benchmarks/training.md
      - Statistics: benchmarks/statistics.md
      - Composite problems: benchmarks/composite.md
      - Cubic methods: benchmarks/cubic.md
      - Clusters: benchmarks/clusters.md
      - Stress: benchmarks/stress.md
      - The wheel: benchmarks/wheel.md
