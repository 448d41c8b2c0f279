"""What Gluon's recurrent cells and the older `mx.rnn` ones have in common."""
