site_name: proxfit
site_description: Elastic-net models and ensemble pruning, certified by a duality gap
# Links name files, so the built site also opens without a server.
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, toc.integrate]
extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start here:
      - Overview: index.md
      - Tutorial: tutorial.md
      - A survival signature: tutorial-survival.md
      - Claim frequency and severity: tutorial-insurance.md
  - Guides:
      - Estimators and paths: estimators.md
      - Categorical columns: categorical.md
      - Reporting: reporting.md
      - Deploying: deploying.md
      - Survival and the Cox model: survival.md
      - Choosing a solver: solvers.md
      - Pruning ensembles: pruning.md
      - Cost-sensitive classification: costs.md
      - PyTorch, CuPy and Dask: backends.md
      - The CVXPY reference: reference.md
      - Validation: validation.md
      - Comparing solvers: studies.md
      - Extending: extending.md
      - Architecture: architecture.md
  - Mathematics:
      - The objective: objective.md
      - The certificate: certificate.md
  - Benchmarks:
      - Summary and method: benchmarks.md
      - Real jobs: benchmarks-real-jobs.md
      - Generated workloads: benchmarks-workloads.md
      - Survival, insurance and more: benchmarks-families.md
      - Cross-validation: benchmarks-cross-validation.md
      - Cliffs: benchmarks-cliffs.md
      - First-order solvers: benchmarks-first-order.md
      - Hard cases: benchmarks-hard-cases.md
      - Overhead: benchmarks-overhead.md
      - Memory and scaling: benchmarks-scaling.md
      - The defaults on raw data: benchmarks-defaults.md
      - False certificates: benchmarks-certificate.md
      - Categorical columns: benchmarks-categorical.md
      - Pruning: benchmarks-pruning.md
      - Costs beside empulse: benchmarks-costs.md
      - Dask: benchmarks-dask.md
      - GPU: benchmarks-gpu.md
      - Real data sets: data.md
  - Moving from:
      - glmnet or scikit-learn: glmnet.md
      - empulse: from-empulse.md
      - PyPruning: from-pypruning.md
  - API reference:
      - Estimators, paths and plots: api-estimators.md
      - Problems and solvers: api-core.md
      - Losses and penalties: api-objective.md
      - Pruning: api-pruning.md
      - Costs: api-costs.md
      - Reference, validation and studies: api-checking.md
