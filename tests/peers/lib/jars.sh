# shellcheck shell=bash
# Sourced by the launchers. `jars NAME` prints the folder that holds lib/NAME.pom.xml's jars, fetching them once.
lib=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/skidway-peers

jars() {
  local pom=$lib/$1.pom.xml dir
  dir=$cache/$1-$(cksum <"$pom" | cut -d' ' -f1)
  mkdir -p "$dir"
  (
    flock 9
    [ -e "$dir/done" ] && exit
    echo "fetching $1 from Maven Central into $dir" >&2
    cp "$pom" "$dir/pom.xml"
    mvn -q -B -f "$dir/pom.xml" dependency:copy-dependencies -DoutputDirectory=jars >&2 && touch "$dir/done"
  ) 9>"$dir/lock" || return 1
  echo "$dir/jars"
}

# shellcheck disable=SC2034 # The launchers use it.
logging=(-Dlog4j2.configurationFile="$lib/log4j2.properties" -Dpeer.log="${PEER_LOG:-error}")
