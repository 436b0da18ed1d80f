"""The sizes of program past which polyc refuses at once, rather than run out of time, stack or memory.

`driver.size_check` tests them on the loop IR. A front end tests some as it goes, before it has built too much.
"""

#: Loops around one statement, counting those of inlined calls and those that whole-array operations stand for.
MOST_LOOP_DEPTH = 32
#: Counting each inlined copy.
MOST_STATEMENTS = 20_000
#: Operations on the longest path through one expression.
MOST_EXPRESSION_DEPTH = 500
#: Levels of the whole tree, where each local variable opens one.
MOST_DEPTH = 1500
#: Levels of the syntax tree of one Python function.
MOST_SYNTAX_DEPTH = 250
#: Python calls being inlined at once.
MOST_CALL_DEPTH = 32
#: Past so many nested calls, nested loops or statements, a recursion is no longer inlined, even if that would end.
MOST_UNROLLED_CALLS, MOST_UNROLLED_LOOPS, MOST_UNROLLED_STATEMENTS = 16, 3, 300

#: Scratch memory may be as large as the program's own arrays, and this much more for each thread.
SCRATCH_PER_THREAD = 16 << 20
#: The elements of an array that each thread may copy to scatter a sum into, however short the loop.
MOST_BINS = 1 << 16

#: Scratch memory is kept for the next call, unless the process holds more than this.
RETAINED_BYTES = 256 << 20
