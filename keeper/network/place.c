#include "place.h"

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>

#define V4_OFFSET 12

struct in6_addr address_from_v4(uint32_t host_order) {
  struct in6_addr address = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
  memcpy(address.s6_addr + V4_OFFSET, &(uint32_t){htonl(host_order)}, sizeof(uint32_t));
  return address;
}

uint32_t address_to_v4(const struct in6_addr *address) {
  uint32_t v4;
  memcpy(&v4, address->s6_addr + V4_OFFSET, sizeof v4);
  return IN6_IS_ADDR_V4MAPPED(address) ? ntohl(v4) : 0;
}

bool address_is_localhost(const struct in6_addr *address) {
  if (!IN6_IS_ADDR_V4MAPPED(address)) return IN6_IS_ADDR_LOOPBACK(address) || IN6_IS_ADDR_UNSPECIFIED(address);
  return address_to_v4(address) >> 24 == 127 || address_to_v4(address) == INADDR_ANY;
}

bool place_read(const union socket_address *address, size_t size, struct place *place) {
  if (size >= sizeof address->v4 && address->any.sa_family == AF_INET)
    *place = (struct place){address_from_v4(ntohl(address->v4.sin_addr.s_addr)), ntohs(address->v4.sin_port)};
  else if (size >= offsetof(struct sockaddr_in6, sin6_scope_id) && address->any.sa_family == AF_INET6)
    *place = (struct place){address->v6.sin6_addr, ntohs(address->v6.sin6_port)};
  else return false;
  return true;
}

socklen_t place_write(const struct place *place, sa_family_t family, union socket_address *address) {
  uint16_t port = htons(place->port);
  if (family == AF_INET6) {
    address->v6 = (struct sockaddr_in6){.sin6_family = family, .sin6_port = port, .sin6_addr = place->address};
    return sizeof address->v6;
  }
  struct in_addr v4 = {htonl(address_to_v4(&place->address))};
  address->v4 = (struct sockaddr_in){.sin_family = family, .sin_port = port, .sin_addr = v4};
  return sizeof address->v4;
}

bool place_of_socket(int socket, struct place *place) {
  union socket_address address;
  socklen_t size = sizeof address;
  return getsockname(socket, &address.any, &size) == 0 && place_read(&address, size, place);
}

bool place_of_peer(int socket, struct place *place) {
  union socket_address address;
  socklen_t size = sizeof address;
  return getpeername(socket, &address.any, &size) == 0 && place_read(&address, size, place);
}

bool places_equal(const struct place *a, const struct place *b) {
  return a->port == b->port && memcmp(&a->address, &b->address, sizeof a->address) == 0;
}
