"""Photos with questions, answers, boxes, captions, stories, narratives and users' choices."""
