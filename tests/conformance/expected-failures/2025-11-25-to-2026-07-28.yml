# These fixtures send requests of their own, which a server cannot do in the 2026-07-28 era.
server:
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
