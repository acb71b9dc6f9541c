//! How scores and costs are read from what a program prints.
