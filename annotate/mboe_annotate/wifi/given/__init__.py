"""Link *given spans*: those that a user marks in a text, and the cells of a column, which are one text of such spans.

The steps are the wikifier's, but the search for spans is replaced, and so is the question whether a link is wanted.
`placing.py` finds the spans in the cleaned text. `proposing.py` gives each the candidates of every generator, and
`features.py` compares them across spans. `resolving.py`, beside the model, scores them and selects one for each span.
"""
