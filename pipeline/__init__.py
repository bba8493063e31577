"""The stages of dvc.yaml: each reads its params, calls the library and writes its outputs."""
