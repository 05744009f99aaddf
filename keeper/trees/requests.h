#pragma once

// Reads and changes one tree of files, with a box's ids, until stdin ends. It fails as the tools do.
__attribute__((noreturn)) void serve_tree(void);
