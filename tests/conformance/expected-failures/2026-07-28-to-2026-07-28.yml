server:
  # On purpose, and only a warning: a list does not change for the client until the user has reviewed the change.
  - server-stateless
  # On purpose, and only a warning: an answer to a question that was never put is not passed on.
  - input-required-result-ignore-extra-params
