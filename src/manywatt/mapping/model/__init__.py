"""Problems, solutions and the cost model that every solver shares."""
