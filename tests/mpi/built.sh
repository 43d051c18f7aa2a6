# shellcheck shell=bash disable=SC2034  # for the scripts that source this
# Where `build` puts the component and the programs, for each profile and series of Open MPI.
series=${MPI_SERIES:-4}
built=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)/target/mpi/${PROFILE:-release}
((series == 4)) || built+=-$series
