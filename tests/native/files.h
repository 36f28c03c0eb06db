#pragma once

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

// `folder` is relative to tests/.
inline std::vector<std::filesystem::path> files_in(const std::string& folder) {
  const std::filesystem::directory_iterator entries(std::filesystem::path(FEEDLINE_TESTS) / folder);
  std::vector<std::filesystem::path> paths(begin(entries), end(entries));
  std::ranges::sort(paths);
  return paths;
}

inline std::string read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}
