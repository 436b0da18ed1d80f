"""The polyhedral core: loop IR in, the same computation in a better order out.

The modules build on one another in this order: `sets` < `normalize` < `tree` < `model` < `dependences` <
`extraction` < `legality` < `plan` < `steps` < `codegen` < `cost` < `auto` < `lowering`.
"""
