#include "network.h"

#include <ifaddrs.h>

#include "../base/util.h"
#include "../network/flows.h"
#include "../network/names.h"
#include "../serve/loop.h"
#include "resolver.h"
#include "socket-maker.h"

// The Pod's host name leads there, and programs expect that to be this machine.
static void find_own_address(void) {
  struct ifaddrs *all;
  MUST(getifaddrs(&all), "list the Pod's addresses");
  for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
    if (!each->ifa_addr || each->ifa_addr->sa_family != AF_INET) continue;
    struct in6_addr address = address_from_v4(ntohl(((struct sockaddr_in *)(void *)each->ifa_addr)->sin_addr.s_addr));
    if (!address_is_localhost(&address)) box_address = address_to_v4(&address);
  }
  freeifaddrs(all);
}

void pod_network_open(void) {
  find_own_address();
  loop_open();
  resolver_open();
  flows_open_for_pod();
  socket_maker_start();
}
