#include "launcher/caller.h"

#include <sys/prctl.h>

#include <csignal>
#include <iostream>

namespace troupe::launcher {

void stop_when_caller_ends() { ::prctl(PR_SET_PDEATHSIG, SIGTERM); }

bool ask_caller(const std::string& evaluation) {
  std::cout << evaluation << '\n' << std::flush;
  std::string answer;
  return std::getline(std::cin, answer) && answer == "end";
}

}  // namespace troupe::launcher
