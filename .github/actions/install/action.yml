name: Install
description: Makes .venv with the CPU build of torch, which pip would not choose on Linux.

inputs:
  torch:
    description: A version of torch to take in place of the pinned one.
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
    - shell: bash
      env:
        TORCH: ${{ inputs.torch }}
      run: |
        python -m pip install uv
        python -m venv .venv
        echo "${TORCH:+torch==$TORCH}" > .venv/override.txt
        python -m uv pip install --python .venv --torch-backend=cpu --override .venv/override.txt -r requirements.txt
