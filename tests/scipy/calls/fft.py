WORKS = {}
REFUSED = {}
