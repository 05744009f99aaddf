// The keeper's own small programs. Each runs as a child with the box user's rights, and talks over stdin and
// stdout like any command. So it gets flow control for free, and when it blocks, it blocks nobody else.
#pragma once

// Answers file requests until stdin ends.
__attribute__((noreturn)) void serve_files(void);

// Connects to a port on the box's loopback, writes one byte (0 or an errno), then relays both ways.
__attribute__((noreturn)) void relay_port(const char *port);

// Connects, listens or accepts, as docs/protocol.md gives the `words`, and then carries the connection.
__attribute__((noreturn)) void serve_socket(char **words);

// `words` are: certificates in PEM; a file to hold them; a link to make to the image's bundle, which gets them too; and
// the places where that bundle may be. It exits with 0 or an errno. No policy restricts its paths.
__attribute__((noreturn)) void install_trust(char **words);
