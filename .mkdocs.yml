site_name: duals
use_directory_urls: false
validation:
  anchors: warn
  omitted_files: warn

nav:
  - Getting started: index.md
  - How it works: how-it-works.md
  - Coming from other libraries: coming-from.md
  - Your code:
      - Parameters: parameters.md
      - NumPy: numpy.md
      - Linear algebra: linear-algebra.md
      - SciPy and other packages: scipy.md
      - Differentiating solvers: through-solvers.md
      - Sparse matrices: sparse-matrices.md
      - Adapted code: adapt.md
      - Your own operations: own-operations.md
      - Types: types.md
  - Derivatives:
      - For SciPy's solvers: solvers.md
      - Uncertainties: uncertainties.md
      - jit: jit.md
      - Loops: loops.md
      - Reverse mode: reverse-mode.md
      - Sparse derivatives: sparse.md
      - Batches: batches.md
      - High order: high-order.md
      - Roots: implicit.md
      - Several cores or machines: executors.md
      - Troubleshooting: troubleshooting.md
      - Doubtful points: doubtful-points.md
      - Checking: checking.md
      - Small networks: networks.md
  - Reference:
      - Limits: limits.md
      - Conventions: conventions.md
      - Accuracy: accuracy.md
      - Performance: performance.md
      - API: api.md
      - Operations: operations.md
      - Architecture: architecture.md
      - Changelog: changelog.md

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false, warnings: false }
            docstring_section_style: list
            heading_level: 3
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_source: false
