site_name: fastak
site_description: AutoKeras rebuilt for speed.
use_directory_urls: false

theme:
  name: readthedocs
  highlightjs: false

extra_css: [site.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

hooks: [examples/_site.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_signature_annotations: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            docstring_section_style: list
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}

nav:
  - Getting started: index.md
  - Build a model: [images.md, tables.md, text.md, forecasting.md, graphs.md, cli.md, migrating.md]
  - Improve it: [fitting.md, search.md, results.md]
  - Scale and deploy it: [data.md, gpu.md, scaling.md, serving.md]
  - Reference: [api.md, reading.md, pretrained.md, limits.md, formats.md, benchmarks.md, architecture.md]
