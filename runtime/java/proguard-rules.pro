# jni.cpp finds this class's methods by their names.
-keep class wavefold.Native { *; }
