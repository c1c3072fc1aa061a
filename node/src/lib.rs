//! A broker and a processor joined into one node.
