"""Operator graphs: their IR, the operator table, the passes, and the lowering to the loop IR."""
