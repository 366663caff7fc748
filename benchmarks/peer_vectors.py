"""Save wikipedia2vec's entity vectors and print its pairs for one epoch, in its own environment.

It does not count its pairs, so this works out a bound from above, which favours it. Its window shrinks to one word
within the first few, so a kept word has at most two pairs, and an anchor four.
"""

import sys

import numpy as np
from wikipedia2vec import Wikipedia2Vec
from wikipedia2vec.dump_db import DumpDB
from wikipedia2vec.link_graph import LinkGraph

database, graph_file, model_file, output = sys.argv[1:]
model = Wikipedia2Vec.load(model_file)
entities = list(model.dictionary.entities())
graph = LinkGraph.load(graph_file, model.dictionary)
np.savez(
    output, titles=[entity.title for entity in entities], vectors=model.syn0[[entity.index for entity in entities]]
)

settings = model.train_params
counts = np.array([word.count for word in model.dictionary.words()])
ratio = settings["sample"] * counts.sum() / counts
kept_words = (counts * np.minimum(np.sqrt(ratio) + ratio, 1)).sum()
degree = np.mean([len(graph.neighbors(entity)) for entity in entities])
links = DumpDB(database).page_size() * settings["entities_per_page"] * degree
print(round(2 * kept_words + 4 * sum(entity.count for entity in entities) + links))
