- id: episode-lint
  name: episode lint
  description: Check episode specs for errors, without data or training.
  entry: episode lint
  language: python
  files: \.episode(\.ya?ml)?$
  # One process for all the specs, since starting takes longer than linting.
  require_serial: true
