"""The leap engine: the exact counts of a long stretch of the walk, from a few bulk draws.

`leaping` chooses the method. On chains that mix quickly it is `walking`: `guessing` moves the cursors of the `stacks`
by a `forecast`, and a repair makes them those of the true walk. On slow chains it is `elimination`,
on a `reduced_chain`.
"""
