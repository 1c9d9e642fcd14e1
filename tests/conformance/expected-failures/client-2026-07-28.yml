client:
  # On purpose: one call gives null for an argument that its schema does not allow to be null, and is refused.
  - http-custom-headers
