"""The words for numbers, currencies and units, and what each means. `quantities.py` and an export's
caveats both read text by these tables."""

import functools
from collections.abc import Mapping

LANGUAGES = ("en", "de", "fr", "ro", "es")

# Each unit's symbols, and then its words in each of the `LANGUAGES`: the plural first, the singular
# second, and then any other forms. An underscore is a space.
_CURRENCIES = {
    "dollar": "$ usd | dollars dollar | Dollar | dollars dollar | dolari dolar | dólares dólar",
    "euro": "€ eur | euros euro | Euro | euros euro | euro | euros euro",
    "pound": "£ gbp lb lbs | pounds pound | Pfund | livres livre | lire liră | libras libra",
    "yen": "¥ jpy | yen | Yen | yens yen | yeni yen | yenes yen",
    "rupee": "₹ inr | rupees rupee | Rupien Rupie | roupies roupie | rupii rupie | rupias rupia",
    "rouble": "₽ | roubles rouble rubles | Rubel | roubles rouble | ruble rublă | rublos rublo",
    "franc": "chf | francs franc | Franken Franken Francs | francs franc | franci franc | francos",
    "yuan": "cny rmb | yuan | Yuan | yuans yuan | yuani yuan | yuanes yuan",
}
_MEASURES = {
    "cent": "¢ | cents cent | Cent | cents cent centimes | cenți cent cenţi | centavos centavo",
    "percent": "% | percent percent per_cent percentage | Prozent | pour_cent | la_sută la_sută "
    "procente | por_ciento",
    "mile": "mph | miles mile | Meilen Meile | miles mile milles | mile milă | millas milla",
    "yard": "yd | yards yard | Yards Yard | yards yard verges | iarzi iard | yardas yarda",
    "foot": "ft | feet foot | Fuß Fuß Fuss Füße Füßen Quadratfuß Kubikfuß "
    "| pieds pied | picioare picior | pies pie",
    "inch": " | inches inch | Zoll | pouces pouce | inci inch țoli | pulgadas pulgada",
    "kilometre": "km kph kmh | kilometres kilometre kilometers kilometer | Kilometer Kilometer "
    "Kilometern | kilomètres kilomètre | kilometri kilometru | kilómetros kilómetro",
    "metre": "m | metres metre meters meter | Meter Meter Metern | mètres mètre | metri metru "
    "| metros metro",
    "centimetre": "cm | centimetres centimetre centimeters centimeter | Zentimeter Zentimeter "
    "Zentimetern | centimètres centimètre | centimetri centimetru | centímetros centímetro",
    "millimetre": "mm | millimetres millimetre millimeters millimeter | Millimeter Millimeter "
    "Millimetern | millimètres millimètre | milimetri milimetru | milímetros milímetro",
    "acre": " | acres acre | Acres Acre | acres acre | acri acru | acres acre",
    "hectare": "ha | hectares hectare | Hektar | hectares hectare | hectare hectar | hectáreas",
    "ounce": "oz | ounces ounce | Unzen Unze | onces once | uncii uncie | onzas onza",
    "ton": " | tonnes tonne tons ton | Tonnen Tonne | tonnes tonne | tone tonă | toneladas",
    "kilogram": "kg kilo kilos | kilograms kilogram | Kilogramm | kilogrammes kilogramme "
    "| kilograme kilogram | kilogramos kilogramo",
    "gram": "g | grams gram | Gramm | grammes gramme | grame gram | gramos gramo",
    "milligram": "mg | milligrams milligram | Milligramm | milligrammes milligramme "
    "| miligrame miligram | miligramos miligramo",
    "gallon": " | gallons gallon | Gallonen Gallone | gallons gallon | galoane galon | galones",
    "pint": " | pints pint | Pints Pint | pintes pinte | pinte pintă | pintas pinta",
    "litre": " | litres litre liters liter | Liter Liter Litern | litres litre | litri | litros",
    "millilitre": "ml | millilitres millilitre milliliters milliliter | Milliliter "
    "| millilitres millilitre | mililitri mililitru | mililitros mililitro",
    "knot": " | knots knot | Knoten | nœuds nœud noeuds | noduri nod | nudos nudo",
    "degree": "° | degrees degree | Grad | degrés degré | grade grad | grados grado",
    "celsius": "°c | Celsius Celsius centigrade | Celsius | Celsius | Celsius | Celsius",
    "fahrenheit": "°f | Fahrenheit | Fahrenheit | Fahrenheit | Fahrenheit | Fahrenheit",
    "kilowatt": "kw kwh | kilowatts kilowatt | Kilowatt | kilowatts | kilowați | kilovatios",
    "megawatt": "mw mwh | megawatts megawatt | Megawatt | mégawatts | megawați | megavatios",
    "kilobyte": "kb | kilobytes kilobyte | Kilobyte | Ko Ko kilooctets | kiloocteți | kilobytes",
    "megabyte": "mb | megabytes megabyte | Megabyte | Mo Mo mégaoctets | megaocteți | megabytes",
    "gigabyte": "gb | gigabytes gigabyte | Gigabyte | Go Go gigaoctets | gigaocteți | gigabytes",
}
_DURATIONS = {
    "second": "sec | seconds | Sekunden Sekunde | secondes seconde | secunde secundă | segundos",
    "minute": "min | minutes minute | Minuten Minute minütige minütigen | minutes minute "
    "| minute minut | minutos minuto",
    "hour": " | hours hour | Stunden Stunde stündige stündigen | heures heure | ore oră "
    "| horas hora",
    "day": " | days day | Tage Tag Tagen tägige tägigen | jours jour | zile zi | días día",
    "week": " | weeks week | Wochen Woche | semaines semaine | săptămâni săptămână | semanas",
    "month": " | months month | Monate Monat Monaten | mois | luni lună | meses mes",
    "year": " | years year | Jahre Jahr Jahren jährige jähriger jährigen | ans an années année "
    "| ani an | años año",
}
_SCALES = {
    "million": "mio mln | million million millions | Millionen Million | millions million "
    "| milioane milion | millones millón",
    "billion": "bn mrd | billion billion billions | Milliarden Milliarde | milliards milliard "
    "| miliarde miliard | mil_millones",
    "trillion": "tn | trillion trillion trillions | Billionen Billion | billions billion "
    "| trilioane trilion | billones billón",
}
_UNITS = _CURRENCIES | _MEASURES | _DURATIONS | _SCALES
CURRENCIES, DURATIONS = frozenset(_CURRENCIES), frozenset(_DURATIONS)
SCALES = {"million": 10**6, "billion": 10**9, "trillion": 10**12}
TEMPERATURES = ("celsius", "fahrenheit")
# After a number, these often mean something else: books, legs, millions, a mobile network.
AMBIGUOUS = frozenset(["livres", "livre", "lire", "pieds", "pies", "picioare", "m", "g", "ha"])
# What may stand between a number and its unit.
FILLERS = ("-", "\u2010", "\u2011", "'", "\u2019", "of", "de", "d", "us", "square", "sq", "cubic")
# How each of the `LANGUAGES` writes a unit that one of those has made an area or a volume.
_SQUARE = ("square {}", "Quadrat{}", "{} carrés", "{} pătrați", "{} cuadrados")
_CUBIC = ("cubic {}", "Kubik{}", "{} cubes", "{} cubi", "{} cúbicos")
_POWERS = {"square": _SQUARE, "sq": _SQUARE, "cubic": _CUBIC}
# How each month's name starts, for a date that is in digits on one side only.
MONTHS = (
    *("jan|ian|ene", "f[eé][bv]", "m[aä]r", "a[pvb]r", "ma[yi]", "jun|juin|iun", "jul|juil|iul"),
    *("aug|août|ago", "sep", "o[ck]t", "no[vi]", "d[eéi][cz]"),
)

# The numbers that a translator may spell out. A slash separates the forms of one number.
_VALUES = (*range(21), *range(30, 101, 10), 1000)
_NUMBERS = """
    zero one/first/once two/both/twice three/third four five/fifth six seven eight nine/ninth ten
    eleven twelve/twelfth/dozen thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty
    thirty forty fifty sixty seventy eighty ninety hundred thousand

    null eins/ein/eine/einen/einem/einer/eines/erst zwei/beide drei/dritt vier fünf sechs
    sieben/siebt acht neun zehn elf/elfte zwölf dreizehn vierzehn fünfzehn sechzehn siebzehn
    achtzehn neunzehn zwanzig dreißig vierzig fünfzig sechzig siebzig achtzig neunzig hundert
    tausend

    zéro un/une/premier/première deux trois quatre/quatrième cinq six/sixième sept huit
    neuf/neuvième dix/dixième onze douze treize quatorze quinze seize - - - vingt trente quarante
    cinquante soixante - - - - mille

    zero unu/una/primul/prima doi/două/doilea trei patru cinci șase/şase șapte/şapte opt nouă zece
    unsprezece doisprezece/douăsprezece - - - - - - - douăzeci treizeci - - - - - - - mie

    cero uno/primer dos/segundo tres/tercer cuatro/cuarto cinco/quinto seis siete ocho nueve diez -
    doce trece catorce quince - - - - veinte treinta cuarenta cincuenta sesenta setenta ochenta
    noventa cien mil
"""
SPELT_NUMBERS: Mapping[str, str] = {
    word: str(value)
    for language in _NUMBERS.split("\n\n")
    for value, words in zip(_VALUES, language.split(), strict=True)
    for word in words.split("/")
    if word != "-"
}


def _forms(unit: str, language: str | None) -> list[str]:
    """Returns the unit's words in `language`, or with None its symbols."""
    column = LANGUAGES.index(language) + 1 if language else 0
    return [word.replace("_", " ") for word in _UNITS[unit].split("|")[column].split()]


def _meanings(*languages: str | None) -> dict[str, str]:
    """Where `languages` share a word, such as "billion", the later gives its meaning."""
    return {word.lower(): unit for x in languages for unit in _UNITS for word in _forms(unit, x)}


@functools.cache
def source_units(language: str | None) -> Mapping[str, str]:
    """Returns the unit that each word means in a source. None stands for any language. Only its
    own language's words count, or "3 pies" would be three Spanish feet."""
    if language is None:
        return target_units(None)
    return _meanings(None, language) if language in LANGUAGES else _meanings(None)


@functools.cache
def target_units(language: str | None) -> Mapping[str, str]:
    """Returns the unit that each word means in a translation, which may borrow any language's."""
    return _meanings(None, *reversed(LANGUAGES), language if language in LANGUAGES else None)


def unit_name(unit: str, language: str, is_plural: bool, filler: str) -> str:
    """Returns the word for `unit`, given the `filler` that stands before it in the source."""
    forms = _forms(unit, language)
    name = forms[0] if is_plural else forms[:2][-1]
    if power := _POWERS.get(filler):
        return power[LANGUAGES.index(language)].format(name.lower())
    return name


# A lower-cased text's tokens. The pattern keeps to the syntax that `regex` and RE2 share.
_PHRASES = "|".join(word for word in target_units(None) if " " in word)
BLANK = r"\pZ\t\n\r"
TOKEN = rf"{_PHRASES}|°[cf]|[0-9]+(?:[.,:][0-9]+)*|[\pL\pM]+|[^{BLANK}]"
# The minus sign of a negative number, and the character before it. In "3-5" there is none.
MINUS = r"(?:^|[(\pZ])[-−][0-9]"  # noqa: RUF001
