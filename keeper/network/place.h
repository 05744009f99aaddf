// A TCP address of either family, in one form.
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

struct place {
  struct in6_addr address;  // IPv4 is mapped
  uint16_t port;
};

union socket_address {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
};

// `host_order` is an IPv4 address, such as INADDR_LOOPBACK.
struct in6_addr address_from_v4(uint32_t host_order);
// 0 for an address that is not IPv4.
uint32_t address_to_v4(const struct in6_addr *address);
// Whether it means "this machine": loopback, or unspecified.
bool address_is_localhost(const struct in6_addr *address);

// False for any other family, and for an address that is cut short.
bool place_read(const union socket_address *address, size_t size, struct place *place);
// Returns the size. For AF_INET the place must be IPv4.
socklen_t place_write(const struct place *place, sa_family_t family, union socket_address *address);
bool place_of_socket(int socket, struct place *place);
bool place_of_peer(int socket, struct place *place);
bool places_equal(const struct place *a, const struct place *b);
