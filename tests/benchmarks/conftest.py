# These import the peers, which the tests do not need.
collect_ignore = ["peer_numpyro.py", "peer_nutpie.py"]
