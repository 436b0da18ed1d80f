"""The polyhedral core: loop IR in, the same computation in a better order out.

Its parts build on one another in this order: `sets`, `tree` < `model` < `analysis` < `extraction` < `plan` < `steps` <
`codegen`, `cost` < `schedule` < `auto`, `interop`, `instances`.
"""
