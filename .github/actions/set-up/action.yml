name: Set up
description: Installs the three things that the scripts cannot

runs:
  using: composite
  steps:
    - shell: bash
      run: |
        version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
        rustup toolchain install "$version" --profile minimal --component rustfmt,clippy
        rustup default "$version"
    - uses: actions/setup-node@v4
      with:
        node-version: 22
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
